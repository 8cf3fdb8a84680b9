"""A site that drf-spectacular describes: `python -m tests.interop.servers.drf_openapi PORT DB`.

/api/schema/ is public. The rest needs TOKEN, and lists PARTS by page, offset and cursor, and the
SHELVES with a list of parts below each.
"""

import sys

import django
from django.conf import settings

from tests.interop.servers.parts import PARTS, SHELVES, TOKEN

settings.configure(
    SECRET_KEY="only-for-these-tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=[
        "django.contrib.auth",
        "django.contrib.contenttypes",
        "rest_framework.authtoken",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[2]}},
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    REST_FRAMEWORK={
        "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
        "DEFAULT_AUTHENTICATION_CLASSES": [
            "rest_framework.authentication.SessionAuthentication",
            "rest_framework.authentication.TokenAuthentication",
        ],
        "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    },
)
django.setup()

# These need the settings above.
from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.urls import include, path  # noqa: E402
from drf_spectacular.views import SpectacularAPIView  # noqa: E402
from rest_framework import generics, pagination, routers, serializers, viewsets  # noqa: E402
from rest_framework.authtoken.models import Token  # noqa: E402


class Shelf(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "store"


class Part(models.Model):
    name = models.TextField()
    code = models.TextField()
    serial = models.BigIntegerField(null=True)
    weight = models.FloatField(null=True)
    shelf = models.ForeignKey(Shelf, models.CASCADE)

    class Meta:
        app_label = "store"


class ShelfSerializer(serializers.ModelSerializer):
    class Meta:
        model, fields = Shelf, "__all__"


class PartSerializer(serializers.ModelSerializer):
    class Meta:
        model, fields = Part, "__all__"


class ByPage(pagination.PageNumberPagination):
    page_size = 300


class ByOffset(pagination.LimitOffsetPagination):
    default_limit = 300


class ByCursor(pagination.CursorPagination):
    page_size, ordering = 300, "id"


class Shelves(viewsets.ModelViewSet):
    queryset, serializer_class = Shelf.objects.order_by("id"), ShelfSerializer


class Parts(viewsets.ModelViewSet):
    queryset, serializer_class = Part.objects.order_by("id"), PartSerializer


class PartsOnShelf(generics.ListAPIView):
    queryset, serializer_class, pagination_class = Parts.queryset, PartSerializer, ByPage

    def filter_queryset(self, queryset):
        return queryset.filter(shelf=self.kwargs["shelf_pk"])


router = routers.SimpleRouter()
router.register("shelves", Shelves)
for name, paging in {"page": ByPage, "offset": ByOffset, "cursor": ByCursor}.items():
    router.register(f"by-{name}", type(name, (Parts,), {"pagination_class": paging}), name)
urlpatterns = [
    path("api/schema/", SpectacularAPIView.as_view()),
    path("api/shelves/<int:shelf_pk>/parts/", PartsOnShelf.as_view()),
    path("api/", include(router.urls)),
]

if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Shelf)
        editor.create_model(Part)
    Token.objects.create(user=User.objects.create(username="reader"), key=TOKEN)
    Shelf.objects.bulk_create(Shelf(**row) for row in SHELVES)
    Part.objects.bulk_create(Part(**row, shelf_id=row["id"] % 3 + 1) for row in PARTS)
    run("127.0.0.1", int(sys.argv[1]), get_wsgi_application(), threading=True)
